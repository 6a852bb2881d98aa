package ports

import (
	"bytes"
	"fmt"
	"testing"

	"sandkeeper/agent/walls"
)

var question = []byte("\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x01\x03GiT\x04test\x00\x00\x01\x00\x01\x00\x00\x29")

func TestAReplyRepeatsTheQuestionAsItWasSpelled(t *testing.T) {
	asked, ok := parseQuery(question)
	want := "\x12\x34\x81\x80\x00\x01\x00\x01\x00\x00\x00\x00\x03GiT\x04test\x00\x00\x01\x00\x01\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x1e\x00\x04\x7f\x00\x00\x01"
	if reply := asked.reply(noError, loopback4()); !ok || asked.name != "git.test" || string(reply) != want {
		t.Fatalf("%q %q", asked.name, reply)
	}
}

func TestNoTwoNamesShareAnAddress(t *testing.T) {
	known := addresses{}
	for index := range 20_000 {
		name := fmt.Sprintf("%d.test", index)
		if address := known.of(name); !walls.Named.Contains(address) || known.of(name) != address {
			t.Fatal(name, address)
		}
	}
	if len(known) != 20_000 {
		t.Fatal(len(known))
	}
}

func FuzzParseQuery(f *testing.F) {
	f.Add(question)
	f.Fuzz(func(t *testing.T, packet []byte) {
		if asked, ok := parseQuery(packet); ok && !bytes.HasPrefix(asked.reply(noError, loopback4()), packet[:2]) {
			t.Fatal("the reply has another id")
		}
	})
}

func TestANameUnderHomeArpaIsNoReverseLookup(t *testing.T) {
	if (query{name: "nas.home.arpa"}).isReverse() || !(query{name: "7.2.0.192.in-addr.arpa"}).isReverse() {
		t.Fail()
	}
}
