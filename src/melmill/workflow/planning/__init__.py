"""From a corpus and the previous plan to the next plan."""
