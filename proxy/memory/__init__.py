"""What carries work from one conversation to the next: history search, notes and the handoff brief.

Nothing here runs on the forwarding path. `project.open_memory` is the way in.
"""
