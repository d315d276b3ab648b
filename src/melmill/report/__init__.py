"""What a finished run says about itself."""

REPORT_FILES = ("report.json", "rejected.tsv", "utterances.tsv.gz", "index.html")
