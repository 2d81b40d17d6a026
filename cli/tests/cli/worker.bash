# A Redis lock for the audit's tests. The argument names its mistake, or is `right`.
exec 3<>"/dev/tcp/${LOCK_SERVERS/://}"
redis() {
  echo "$*" >&3
  read -r reply <&3 || return
  [[ $reply != \$[0-9]* ]] || read -r reply <&3
  reply=${reply%$'\r'}
}
now() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }
lease=$(printf %.0f "${LOCK_LEASE}e3")
me=$$.$RANDOM
echo ready
while read -r question; do
  case $question.$1 in
    acquire.*)
      since=$(now)
      redis SET "$LOCK_NAME" "$me" NX PX "$lease" || exit
      [ "$1" != counts-from-reply ] || since=$(now)
      [ "$reply" = +OK ] && echo acquired || echo busy ;;
    check.never-learns) echo held ;;
    check.counts-from-reply) (($(now) < since + lease * 9 / 10)) && echo held || echo lost ;;
    check.*) redis GET "$LOCK_NAME" && [ "$reply" = "$me" ] && echo held || echo lost ;;
    release.blind-delete) redis DEL "$LOCK_NAME"; echo released ;;
    release.get-then-delete)
      redis GET "$LOCK_NAME" && [ "$reply" = "$me" ] && redis DEL "$LOCK_NAME"
      echo released ;;
    release.*) redis DELEX "$LOCK_NAME" IFEQ "$me"; echo released ;;
  esac
done
