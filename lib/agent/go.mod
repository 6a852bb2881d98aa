module sandkeeper/agent

go 1.24
