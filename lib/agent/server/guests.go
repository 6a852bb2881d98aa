package server

import (
	"os"
	"sync"

	"sandkeeper/agent/accounts"
	"sandkeeper/agent/wire"
)

// A host looks a user up before it starts that user's server, so these are all who may have one.
var guests sync.Map

func lookUpAccount(_ *wire.Call, request struct{ Name string }) (any, error) {
	account, err := accounts.Lookup(request.Name)
	isOwn := account.UID == os.Geteuid()
	if err == nil && !isOwn {
		guests.Store(request.Name, nil)
	}
	return map[string]bool{"isOwn": isOwn}, err
}

func listGuests(*wire.Call, struct{}) (any, error) {
	var names []any
	for name := range guests.Range {
		names = append(names, name)
	}
	return map[string]any{"names": names}, nil
}
