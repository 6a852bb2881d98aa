package snapshots

import (
	"cmp"
	"os"
	"slices"

	"sandkeeper/agent/replica"
	"sandkeeper/agent/wire"
)

// StageRequest names trees to copy whole.
type StageRequest struct {
	Copies []struct {
		From, To string
		// IndexAs is the name to send the copy's listing under, if that is wanted.
		IndexAs string
	}
	// Bytes is what they take together, on the disk of Folder.
	Bytes  int64
	Folder string
}

// Stage makes copies that share no file with the snapshot, so nothing that is done to them can change it.
func Stage(call *wire.Call, request StageRequest) (any, error) {
	if err := refuseWithoutRoom(request.Folder, request.Bytes); err != nil {
		return nil, err
	}
	index := texts{}
	for _, each := range request.Copies {
		entries, err := listAll(each.From)
		if err = cmp.Or(err, os.MkdirAll(each.To, 0o755)); err == nil {
			err = replica.Copy{From: each.From, To: each.To, Excuse: replica.Strict}.Run(entries)
		}
		if err == nil && each.IndexAs != "" {
			entries, err = listAll(each.To)
			index[each.IndexAs] = listingOf(entries, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, index.send(call.Output)
}

// ApplyRequest comes with what the sandbox had deleted of the image as its input.
type ApplyRequest struct {
	Container string
	Parts     []Part
	// Tree has a folder for each part.
	Tree string
	// IsForeign: the snapshot was taken on another image.
	IsForeign bool
}

// Apply puts parts into the sandbox. It sends the index of each that is now all that the snapshot has.
func Apply(call *wire.Call, request ApplyRequest) (any, error) {
	given, err := readTexts(call.Input)
	if err != nil {
		return nil, err
	}
	removed, index := paths{}, texts{}
	for _, path := range records(given[removedName]) {
		removed[path] = true
	}
	_, err = beside(call, request.Container, func() (any, error) {
		holdStill()
		for _, part := range request.Parts {
			if err := request.apply("/proc/1", part, removed, index); err != nil {
				return nil, err
			}
		}
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	return nil, index.send(call.Output)
}

func (request ApplyRequest) apply(process string, part Part, removed paths, index texts) error {
	from := request.Tree + "/" + part.Name
	stored, err := listAll(from)
	if err != nil || part.Kind == "shells" && len(stored) == 1 {
		return err
	}
	live, err := viewOf(process, part)
	if err != nil {
		return err
	}
	// The shells' state is all that is safe to put over another image's files.
	shells := paths{ownFolder + "/shells": true}
	// A folder that holds something which is not listed, such as a mount, is never removed.
	toShells, pinned, present := shells.ancestors(), live.skipped.ancestors(), byPath(live.entries)
	isPinned := func(path string) bool { return pinned[path] && present[path].IsFolder() }
	entries := slices.DeleteFunc(slices.Clone(stored), func(entry *replica.Entry) bool {
		return live.skipped.cover(entry.Path) || isPinned(entry.Path) && !entry.IsFolder() ||
			request.IsForeign && part.Kind == "root" && !shells.cover(entry.Path) && !toShells[entry.Path]
	})
	wanted := byPath(entries)
	for _, there := range slices.Backward(live.entries) {
		entry := wanted[there.Path]
		stays := entry.IsFolder() && there.IsFolder() || entry == nil && part.Kind == "root" && !removed.cover(there.Path)
		if !stays && !isPinned(there.Path) {
			if err := os.RemoveAll(live.root + there.Path); err != nil {
				return err
			}
		}
	}
	if err := (replica.Copy{From: from, To: live.root, Excuse: replica.Strict}).Run(entries); err != nil {
		return err
	}
	live, err = viewOf(process, part)
	copies := slices.DeleteFunc(live.entries, func(entry *replica.Entry) bool { return wanted[entry.Path] == nil })
	if len(copies) == len(stored) {
		index[part.Name] = listingOf(copies, nil)
	}
	return err
}
