model:
  default: some/model
terminal:
  backend: docker
  cwd: /workspace/app
  timeout: 12
  lifetime_seconds: 60
  docker_image: localhost/agent:1
  container_cpu: 1.5
  container_memory: 2048
  container_disk: 10240
  container_persistent: true
  docker_persist_across_processes: false
  docker_orphan_reaper: false
  docker_network: true
  docker_run_as_host_user: true
  docker_snap_compat: true
  docker_shm_size: 256m
  docker_volumes:
  - /srv/café data:/data:ro
  - cache:/cache
  docker_env:
    HOME: /workspace
    PORT: 8080
  docker_forward_env:
  - GITHUB_TOKEN
  env_passthrough:
  - NOTES_TOKEN
  docker_extra_args:
  - -v
  - /srv/models:/models
  sandbox_dir: /srv/sandboxes
  ssh_host: example.invalid
  modal_image: some/image
  daytona_image: some/image
  singularity_image: docker://some/image
  persistent_shell: true
