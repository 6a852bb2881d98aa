package snapshots

import (
	"io"
	"os"
	"strings"

	"sandkeeper/agent/places"
	"sandkeeper/agent/sys"
	"sandkeeper/agent/wire"
)

// ConvertRequest names the trees of a snapshot that 0.2.0 took. Its input is what had been deleted of the image, with a
// NUL after each path.
type ConvertRequest struct {
	// Folder has the trees.
	Folder string
	Parts  []struct {
		Part
		Name string
	}
}

// Convert runs in a helper, and sends what Capture does.
func Convert(call *wire.Call, request ConvertRequest) (any, error) {
	input, err := io.ReadAll(call.Input)
	if err != nil {
		return nil, err
	}
	c := &cutter{Context: call, sender: newSender(call.Output), memo: &memo{current: map[hash][]hash{}}, excuse: strict}
	var parts []totals
	for _, part := range request.Parts {
		w, from := &walk{Part: part.Part, isMerge: part.Kind == "root"}, request.Folder+"/"+part.Name
		var removed []string
		if part.Kind == "root" {
			removed = strings.FieldsFunc(string(input), func(letter rune) bool { return letter == 0 })
		}
		// The shells' state had a tree of its own only where the container's disk was read-only.
		if onDisk := request.Folder + "/root" + places.OwnDisk; part.Kind == "own" && len(sys.Names(from)) == 0 {
			if stat, err := os.Lstat(onDisk); err == nil && stat.IsDir() {
				from = onDisk
			}
		}
		if err := c.cutPart(w, from, removed); err != nil {
			return nil, err
		}
		parts = append(parts, w.totals)
	}
	return map[string]any{"parts": parts}, c.out.Flush()
}
