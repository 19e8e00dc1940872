# The guarded command: sh work.sh TARGET NAME PLAN. Every line that it appends to TARGET.log is evidence.
# While the file linger.NAME exists it keeps writing, so a lock that lets go too early is caught.
target=$1 name=$2 plan=$3
write() { echo "$name $*" >> "$target.log"; }

if [ "$plan" = worker ]; then
    write tick
    sleep 0.02
    while [ -e "linger.$name" ]; do write tick; sleep 0.03; done
    write tick
    exit
fi

write begin "${ONELANE_FENCE:-$ETCD_LOCK_REV}" $$ $PPID
setsid sh "$0" "$target" "$name" worker &
(trap '' INT TERM; exec sh "$0" "$target" "$name" worker) &
[ "$plan" = fail ] || write apply "$ONELANE_REQUEST_ID"
wait
if [ -n "$ONELANE_FENCE" ] && { [ "$plan" = fenced ] || [ -e "$target.must-fence" ]; }; then
    onelane fence "$target.fence" -- sh -c 'echo "$ONELANE_FENCE" >> "$0.fenced"' "$target" 2>/dev/null
    echo "$name $?" >> "$target.answers"
fi
[ "$plan" != fail ] || exit 1
write end
