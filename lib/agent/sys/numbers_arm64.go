package sys

const (
	memfdCreate = 279
	statx       = 291
)
