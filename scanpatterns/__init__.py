"""Where the beam goes: masks, routes and planners."""
