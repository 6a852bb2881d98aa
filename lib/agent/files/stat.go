package files

import "os"

func stat(t *task) (any, error) {
	info, err := os.Lstat(t.Path)
	if err != nil {
		return nil, err
	}
	return map[string]any{"mode": factsOf(info).Mode, "size": info.Size(), "mtimeMs": info.ModTime().UnixMilli(), "details": t.detailer()(t.Path, info)}, nil
}
