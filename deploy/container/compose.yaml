# A coordinator and workers on one machine. docs/deploying.md has the steps.
name: jtfarm

services:
  coordinator:
    image: jtfarm
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    command: [coordinator, /data/farm, --listen, "0.0.0.0:7470"]
    ports: ["127.0.0.1:7470:7470"]
    volumes: [farm:/data]
    restart: on-failure

  worker:
    image: jtfarm
    command: [worker, --join, /run/secrets/worker.join, --coordinator, coordinator]
    secrets: [worker.join]
    depends_on: [coordinator]
    # A worker takes a slot for each of these processors, with 2 GiB each.
    cpus: 2
    mem_limit: 4g
    pids_limit: 16384
    stop_grace_period: 15m
    restart: on-failure

volumes:
  farm:

secrets:
  worker.join:
    environment: JTFARM_WORKER_JOIN
