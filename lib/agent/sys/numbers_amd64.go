package sys

const (
	memfdCreate = 319
	statx       = 332
)
