"""What I have seen, and calling me to what I have not."""

from __future__ import annotations

import time

from party_tui.screen.host import Host
from party_tui.screen.main.frame import Frame
from party_tui.state.room import Topic
from relay.protocol.model import Decision, Message
from relay.text import one_line

_MARK_READ_AFTER = 0.5
_BETWEEN_ALERTS = 2
_STILL_TYPING = 10


class Attention:
    def __init__(self, ui: Host, frame: Frame) -> None:
        self._frame = frame
        self._ui = ui
        self.last_key = self._last_alert = 0.0

    def key_pressed(self) -> None:
        self.last_key = time.time()

    @property
    def sees_newest(self) -> bool:
        """Whether the end of the open channel is in front of the user."""
        frame, here = self._frame, self._ui.room.here
        at_end = frame.shows("chat") and not frame.chat.scrolled_to and not here.thread
        return at_end and here.log.loaded and frame.app.app_focus and frame.screen.is_active

    def looked(self) -> None:
        ui = self._ui
        channel = ui.room.channel
        if ui.read_only or channel.read_seq >= channel.last_seq:
            return
        if self.sees_newest:
            ui.later("read", _MARK_READ_AFTER, self._mark_read)
        elif channel.unread and ui.room.here.new_after is None and ui.room.here.log.loaded:
            ui.room.here.new_after = channel.read_seq
            ui.changed(Topic.LOG)

    def _mark_read(self) -> None:
        if self.sees_newest:
            self._ui.store.mark_read()

    def retitle(self) -> None:
        room = self._ui.room
        count = max(room.mentions, len(room.to_decide))
        title = f"{room.title(room.here.name)} · party-tui"
        self._ui.terminal.set_title(f"({count}) {title}" if count else title)

    def alert(self, cause: Message | Decision) -> None:
        ui, room, now = self._ui, self._ui.room, time.time()
        in_view = cause.channel == room.here.name and self.sees_newest
        if isinstance(cause, Message) and in_view and now - self.last_key < _STILL_TYPING:
            return
        if now - self._last_alert < _BETWEEN_ALERTS or not ui.store.drafts.preferences.alerts:
            return
        self._last_alert = now
        said = cause.body if isinstance(cause, Message) else cause.question
        text = f"{room.short(cause.sender) or 'Notice'} in {room.title(cause.channel)}: "
        ui.terminal.alert(text + one_line(said))
        if isinstance(cause, Message) and cause.channel != room.here.name:
            ui.show_toast(text + one_line(said, 80))
