#!/bin/sh
# Creates DSM's audit templates and audits, as an administrator.
#
#   audits.sh templates             one template for each strategy
#   audits.sh once STRATEGY         one plan, which waits for approval
#   audits.sh advise STRATEGY       a plan that is kept up to date, and waits for approval
#   audits.sh automate STRATEGY     plans that are carried out unattended
#
# STRATEGY is balance, consolidate, rightsize or scale. Further arguments go to
# `openstack optimize audit create`, as in `-p upper_threshold=0.7`.
set -eu

usage() {
    sed -n '2,10s/^# \{0,1\}//p' "$0" >&2
    exit 2
}

if [ "${1-}" = templates ]; then
    existing=$(openstack optimize audittemplate list -f value -c Name)
    for name in dsm_balance dsm_consolidate dsm_rightsize dsm_scale; do
        echo "$existing" | grep -qx "$name" ||
            openstack optimize audittemplate create "$name" "$name" --strategy "$name"
    done
    exit
fi

[ $# -ge 2 ] || usage
kind=$1 strategy=$2
shift 2

# A template cannot hold an interval or `force`. Without that, any running plan blocks an audit.
# DSM's audits plan around the plans that run.
case $strategy in
    balance | consolidate) interval=300 ;;
    rightsize) interval=86400 ;;
    scale) interval=60 ;;
    *) usage ;;
esac
case $kind in
    once) ;;
    advise) set -- --audit_type CONTINUOUS --interval "$interval" "$@" ;;
    automate) set -- --audit_type CONTINUOUS --interval "$interval" --auto-trigger "$@" ;;
    *) usage ;;
esac
# The client would also print the parameters, which for a scale audit fill screens.
exec openstack optimize audit create --audit-template "dsm_$strategy" --force \
    -c UUID -c Name -c State -c 'Audit Type' -c Interval -c 'Auto Trigger' "$@"
