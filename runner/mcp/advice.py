"""Next steps for a model that has the party tools."""

from relay.advice import Face

_ID = "id=«{channel}/»{seq}"
_IN = "« channel={channel}»"
_WITHOUT_THE_ROOM = "tell your user in your own text, since no tool here can reach them"

_LIVE = {
    "who": f"`who{_IN}`",
    "history": f"`read{_IN}`",
    "read": f"`read {_ID}`",
    "inbox": "`inbox`",
    "work": f"`work{_IN}`",
    "why": f"`work {_ID}`",
    "list_channels": None,
    "list_decisions": None,
    "get_charter": f"`read id=charter{_IN}`",
    "wrapup_status": f"`wrapup{_IN}`",
    "save": f"`read {_ID} save=true`",
    "diff": f"`read {_ID} diff=true`",
    "pick_change": "give the id of that agent's answer",
    "diff_thread": None,
    "apply": None,
    "apply_marked": None,
    "apply_thread": None,
    "take_out": None,
    "send": "`send reply_to=«{channel}/»{reply_to}`",
    "send_again": "make the very same call again",
    "address": "write @name or use `to`; `who` lists the members",
    "literal": "name the recipients in `to`; `who` lists the members",
    "attach": "use `attach`",
    "contract": "use `contract` or `due`",
    "open_dm": "`send dm=true to={name}`",
    "name_channel": "use `channel`",
    "pick_recipient": "add `to={to}`",
    "log": None,
    "steer": f"`work action=steer {_ID}« to={{to}}»`",
    "reply": f"`reply {_ID}`",
    "accept": f"`work action=accept {_ID}`",
    "cancel": f"`work action=cancel {_ID}« to={{to}}»`",
    "retry": None,
    "close": f"`work action=close {_ID} verdict={{verdict}}« to={{to}}»`",
    "decide": None,
    "ready": f"`wrapup action=ready version={{version}}{_IN}`",
    "wait": "`wait`",
    "serve": None,
    "pause_agent": None,
    "resume_agent": None,
    "resume_channel": None,
    "set_grant": None,
    "act_as": None,
    "list_identities": None,
    "init_or_join": _WITHOUT_THE_ROOM,
    "join": _WITHOUT_THE_ROOM,
    "join_as": None,
}

# A served turn has one channel and fewer tools, and its final text is its reply.
_IN_A_TURN = {kind: how and how.replace(_IN, "") for kind, how in _LIVE.items()} | {
    "inbox": None,
    "diff": None,
    "open_dm": None,
    "name_channel": None,
    "reply": "give your final text",
    "ready": "end your turn",
    "wait": "end your turn",
}

_ELSEWHERE = "No tool here can {purpose}; `ask_owner` reaches your owner."
LIVE_TOOLS = Face(_LIVE, _ELSEWHERE)
TURN_TOOLS = Face(_IN_A_TURN, _ELSEWHERE)
