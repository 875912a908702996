#!/bin/sh
# Mails each notice: muster serve --notify-command /etc/muster/notify-mail.sh
# It needs jq and a sendmail. A recipient with no @ is a local name, which the mail system's aliases resolve.
set -eu
notice=$(cat)
# Users choose the recipient and the text, so both stay data.
to=$(printf %s "$notice" | jq -r .recipient)
case $to in '' | -* | *[!A-Za-z0-9@._+-]*) echo "not an address: $to" >&2 && exit 0 ;; esac
printf %s "$notice" | jq -r '
  "To: \(.recipient)",
  "Subject: [muster] \(.summary[:200])",
  "Content-Type: text/plain; charset=utf-8",
  "",
  .summary,
  "muster explain \(.job.number)",
  "",
  .lastLines' | "${SENDMAIL:-/usr/sbin/sendmail}" -i -- "$to"
