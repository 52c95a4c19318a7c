# One turn of agent $1. It records what it does in the file $CHAOS_RECORD, apart from the product.
# Its request is: ID KIND SECONDS [AGENT]
record() { echo "$1 $me $PARTY_SEQ $PARTY_TURN $$" >> "$CHAOS_RECORD"; }
steps() { for number; do echo "$$ $number" >&2; done; }
me=$1
record start
read -r id kind seconds other
steps 1 2 3
if [ "$PARTY_TURN" != 1 ]; then
    steps 4 5 6
    record end
    echo "resumed $PARTY_SEQ"
    exit
fi
case $id in @*) id=$kind kind=plain ;; esac
[ "$kind" = grandchild ] && { sleep 1000 > /dev/null 2>&1 & }
[ "$kind" = daemon ] && { setsid sleep 1000 > /dev/null 2>&1 & }
[ "$kind" = write ] && echo "begun $id" > "work-$PARTY_SEQ-$$"
sleep "$seconds"
if [ "$kind" = later ] && mkdir "tried-$PARTY_SEQ" 2> /dev/null; then
    record nothing
    exit 75
fi
[ "$kind" = write ] && echo "ended $id" >> "work-$PARTY_SEQ-$$"
steps 4 5 6
record end
case $kind in
fail) exit 1 ;;
quiet) ;;
handoff) echo "@$other $id-child $seconds" ;;
*) echo "done $PARTY_SEQ" ;;
esac
