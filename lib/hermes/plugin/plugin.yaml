name: sandkeeper
description: Runs the terminal in containers that sandkeeper keeps
kind: backend
provides_hooks:
  - pre_command
  - agent_loop_stopped
  - on_session_reset
