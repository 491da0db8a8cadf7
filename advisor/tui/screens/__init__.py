"""The screens, which `advisor.tui.screen_registry` lists."""
