#!/bin/sh
# leasehold itself. The argument is a store's URL, with SERVER where its address goes.
exec "${LEASEHOLD:-leasehold}" hold "$LOCK_NAME" --try --lease "$LOCK_LEASE" --store "${1%%SERVER*}$LOCK_SERVERS${1#*SERVER}"
