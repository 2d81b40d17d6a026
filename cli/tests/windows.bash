# What a user of Windows does with the command. scripts/test-windows runs this under wine, in an empty folder.
set -u
exe=$1
failures=0

leasehold() { wine "$exe" "$@"; }

# expect EXIT TEXT ARGUMENT...: the command exits so, and prints that text.
expect() {
  local exit=$1 text=$2 output status=0
  shift 2
  output=$(leasehold "$@" 2>&1 </dev/null) || status=$?
  if [[ $status == "$exit" && $output == *"$text"* ]]; then
    echo "ok      $*"
  else
    echo "FAILED  $*: expected exit $exit and '$text', and got exit $status: $output"
    failures=$((failures + 1))
  fi
}

# holds WHAT COMMAND...: that comes true within a minute.
holds() {
  local what=$1 limit=$((SECONDS + 60))
  shift
  until "$@"; do
    ((SECONDS < limit)) || { echo "FAILED  $what" && failures=$((failures + 1)) && return; }
    sleep 0.1
  done
  echo "ok      $what"
}

is_still() {
  local before
  before=$(wc -c <"$1")
  sleep 3
  [ "$(wc -c <"$1")" = "$before" ]
}

# A script that starts a child, which writes to the file %1 until it is ended.
printf '%s\r\n' '@echo off' ':again' 'echo x>>%1' 'ping -n 2 127.0.0.1 >nul' 'goto again' >forever.bat
printf '%s\r\n' '@cmd /c forever.bat %1' >parent.bat

# The file store.
expect 0 'a stale write were refused' doctor
expect 0 'no record' status deploy
expect 0 job-1 try deploy --id job-1
expect 1 held try deploy
expect 1 job-1 status deploy
expect 0 '' renew deploy --id job-1
expect 0 '' release deploy --id job-1
for name in Deploy 'a/b\c:d*?"<>|' NUL con.txt 'dot.' é; do
  expect 0 '' try "$name"
done
expect 0 '' try deploy --id job-2
expect 0 con.txt list
expect 0 '' release deploy --id job-2
expect 0 '"cleaned":1' cleanup --json
expect 0 '' run deploy --store local -- cmd /c exit 0
echo garbage >"$(echo locks/lock-con*)"
expect 3 damaged status con.txt
expect 0 '' repair con.txt

# run
expect 7 '' run job -- cmd /c exit 7
expect 0 LEASEHOLD_TOKEN= run job -- cmd /c set LEASEHOLD_TOKEN
expect 127 '' run job -- no-such-program
expect 2 '' run job -- "Z:$exe" run job -- cmd /c exit 0
expect 4 '' run job --hold-at-most 4s -- cmd /c parent.bat limited
holds 'that command had started' test -s limited
holds 'the maximum hold ends the command and its child' is_still limited

leasehold run revoked --lease 6s -- cmd /c parent.bat revoked 2>/dev/null &
holder=$!
holds 'a command starts' test -s revoked
expect 1 '' run revoked --try -- cmd /c exit 0
expect 0 '' release revoked --force
wait "$holder"
holds 'a revoked run exits 4' test $? = 4
holds 'a revocation ends the command and its child' is_still revoked

wine "$exe" run killed --lease 3s -- cmd /c parent.bat killed &
holder=$!
holds 'another command starts' test -s killed
kill -KILL "$holder"
wait "$holder" 2>/dev/null
expect 0 LEASEHOLD_UNCLEAN=1 run killed --timeout 60s -- cmd /c set LEASEHOLD_UNCLEAN
holds 'killing run ends the command and its child' is_still killed

echo 0 >count
printf '%s\r\n' '@echo off' 'set /p n=<count' 'set /a n+=1 >nul' '>count echo %n%' >add.bat
for _ in 1 2 3 4; do
  for _ in 1 2 3 4 5; do leasehold run count --quiet -- cmd /c add.bat </dev/null; done &
done
wait
holds 'four processes add 20 to one counter' grep -q '^20\b' count

# sema
expect 0 '' sema acquire app.lock --tag first
expect 1 '' sema try app.lock
expect 1 first sema status app.lock
expect 0 '' sema release app.lock
expect 0 '' sema wait app.lock
mkdir bin
expect 0 '' sema link bin
exe=bin/sema.exe
expect 0 '' try app.lock

echo "$failures failed"
[ "$failures" = 0 ]
