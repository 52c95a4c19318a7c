"""Every stated limit. Sizes are bytes and times are seconds."""

KIB = 1024
MIB = 1024 * KIB
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

BODY = 256 * KIB
CHARTER = 64 * KIB
NAME = 200  # characters, also of a key
RECIPIENTS = 50
GUEST_AGENTS = 100
SEALED_INVITES = 100  # of one person's, whose keys have not been collected
ATTACHMENT = 25 * MIB
ATTACHMENTS = 20
CHUNK = 128 * KIB
STEPS = 64 * MIB  # of one request, in all of its turns
STEP_BATCH = 512 * KIB
TOOL_NAME = 60  # characters
STORAGE_QUOTA = 2048 * MIB
DISK_RESERVE = 16 * MIB  # for answers, and its second half for revoking and redacting
DISK_LOW = 256 * MIB

# JSON may spell one byte of a body with six.
FRAME = 2 * MIB
FRAME_BEFORE_SIGN_IN = 16 * KIB
PAGE = 512 * KIB
PAGE_DELIVERIES = 1000
REPLY = 64 * MIB
SEND_QUEUE = 8 * MIB
CALLS_AHEAD = 32  # of a client's transfers: so many chunks, in base64, fit in that queue
SIGN_IN = 10
WAITS_PER_CONNECTION = 10_000
SAME_WAITS = 100
LONGEST_WAIT = 10**8
LISTED = 10_000
UNREAD_COUNTED = 100  # at each wake-up
WRITES_PER_SECOND = 100
BYTES_PER_WRITE = 4 * KIB  # a longer one counts as several

LEASE = 90
TURN = 30 * MINUTE
RETRIES = 2
HANDOFF_DEPTH = 8
HANDOFF_ROUNDS = 10
RECENTLY_ACTIVE = 5 * MINUTE
LIVE_SILENCE = 10 * MINUTE
UNCERTAIN = HOUR
CHILD_HELD = HOUR
EXPIRY = 30 * DAY
STEPS_KEPT = 30 * DAY
WRAPUP_QUIET = 30 * MINUTE

GUARD = 30
PARTY_GUARD = 200
TURNS_PER_HOUR = 60
INVITE_LIFETIME = 7 * DAY
