# Every output is renamed into place when complete, and melmill holds its own lock on the output,
# which cannot go stale. So a killed run needs neither --unlock nor --rerun-incomplete.
nolock: true
ignore-incomplete: true
# The default scheduler starts few jobs a second, and can hang when it is told to stop.
scheduler: greedy
# A job's reason would list every one of its files again.
quiet: [reason]
# A file's name says what it was made from, so a rule that an upgrade has changed redoes nothing.
rerun-triggers: [mtime]
