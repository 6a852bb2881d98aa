package files

import (
	"context"
	"os"
	"slices"

	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// AreBare says whether the folders hold nothing but folders. Whatever can't be looked at counts as a file.
func AreBare(call *wire.Call, request struct{ Folders []string }) (any, error) {
	giveBack, err := sys.Borrow(call)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	// The folder itself may be a link to a hosted service's mount.
	hasFile := slices.ContainsFunc(request.Folders, func(folder string) bool { return holdsFile(call, folder+"/.") })
	return map[string]bool{"areBare": !hasFile}, nil
}

func holdsFile(ctx context.Context, path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() || ctx.Err() != nil {
		return true
	}
	names, err := namesIn(path)
	return err != nil || slices.ContainsFunc(names, func(name string) bool { return holdsFile(ctx, path+"/"+name) })
}
