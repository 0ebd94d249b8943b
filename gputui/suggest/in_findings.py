from gputui.suggest.offers import with_fixes as with_fixes  # FORWARD
