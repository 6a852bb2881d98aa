package ports

import (
	"encoding/binary"
	"net/netip"
	"strings"
)

// From RFC 1035.
const (
	headerBytes  = 12
	maxNameBytes = 255
	typeAddress  = 1

	noError       = 0
	serverFailure = 2
	noSuchName    = 3

	answerSeconds = 30
)

// query is one question of a resolver's.
type query struct {
	// head is its header and its question, as they came.
	head []byte
	name string
	kind uint16
}

func parseQuery(packet []byte) (query, bool) {
	if len(packet) < headerBytes || packet[2]&0xf8 != 0 || binary.BigEndian.Uint16(packet[4:]) != 1 {
		return query{}, false
	}
	var labels []string
	at := headerBytes
	for at < len(packet) && packet[at] != 0 {
		end := at + 1 + int(packet[at])
		if packet[at] > 63 || end > min(len(packet), headerBytes+maxNameBytes) {
			return query{}, false
		}
		labels, at = append(labels, string(packet[at+1:end])), end
	}
	if at+5 > len(packet) {
		return query{}, false
	}
	name := strings.ToLower(strings.Join(labels, "."))
	return query{head: append([]byte(nil), packet[:at+5]...), name: name, kind: binary.BigEndian.Uint16(packet[at+1:])}, true
}

func (asked query) isReverse() bool {
	return strings.HasSuffix(asked.name, ".in-addr.arpa") || strings.HasSuffix(asked.name, ".ip6.arpa")
}

// reply has the address only if that is what was asked for.
func (asked query) reply(code byte, address netip.Addr) []byte {
	const isReply, wantsRecursion, hasRecursion = 0x80, 0x01, 0x80
	reply := append([]byte(nil), asked.head...)
	reply[2], reply[3] = isReply|reply[2]&wantsRecursion, hasRecursion|code
	clear(reply[6:headerBytes])
	if code != noError || asked.kind != typeAddress {
		return reply
	}
	reply[7] = 1
	// The name is a pointer to the question's.
	reply = append(reply, 0xc0, headerBytes, 0, typeAddress, 0, 1, 0, 0, 0, answerSeconds, 0, 4)
	return append(reply, address.AsSlice()...)
}
