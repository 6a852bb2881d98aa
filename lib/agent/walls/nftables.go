package walls

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"syscall"
)

// The numbers in this file are those of linux/netfilter/nf_tables.h.
const (
	tableName  = "sandkeeper"
	bothIPs    = 1
	onlyIPv4   = 2
	onlyIPv6   = 10
	outputHook = 3
	register   = 1
)

// A table is named by its family, since we have at most one in each.
type table byte

func (family table) change(kind, flags uint16, attributes ...[]byte) []byte {
	return message(tablesSubsystem|kind, flags, byte(family), 0, text(1, tableName), bytes.Join(attributes, nil))
}

// create fails with EEXIST if it is there.
func (family table) create() []byte {
	return family.change(0, syscall.NLM_F_CREATE|syscall.NLM_F_EXCL)
}

func (family table) chain(name string, more ...[]byte) []byte {
	return family.change(3, syscall.NLM_F_CREATE, text(3, name), bytes.Join(more, nil))
}

// outputChain sees each packet that the sandbox sends.
func (family table) outputChain(name, kind string, priority int32) []byte {
	return family.chain(name, nested(4, number(1, outputHook), number(2, uint32(priority))), text(7, kind))
}

func (family table) lastRule(chain string, expressions ...[]byte) []byte {
	return family.change(6, syscall.NLM_F_CREATE|syscall.NLM_F_APPEND, text(2, chain), nested(4, expressions...))
}

func (family table) firstRule(chain string, expressions ...[]byte) []byte {
	return family.change(6, syscall.NLM_F_CREATE, text(2, chain), nested(4, expressions...))
}

func expression(name string, attributes ...[]byte) []byte {
	return nested(1, text(1, name), nested(2, attributes...))
}

func value(kind uint16, data []byte) []byte { return nested(kind, attribute(1, data)) }
func all(expressions ...[]byte) []byte      { return bytes.Join(expressions, nil) }

const (
	equal    = 0
	notEqual = 1
	atMost   = 3
	atLeast  = 5
)

func compare(how uint32, data ...byte) []byte {
	return expression("cmp", number(1, register), number(2, how), value(3, data))
}

func meta(key uint32) []byte { return expression("meta", number(1, register), number(2, key)) }

func payload(base, offset, length uint32) []byte {
	return expression("payload", number(1, register), number(2, base), number(3, offset), number(4, length))
}

func masked(mask ...byte) []byte {
	length := uint32(len(mask))
	return expression("bitwise", number(1, register), number(2, register), number(3, length), value(4, mask), value(5, make([]byte, length)))
}

func bigEndian(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }

// The loopback is always the first interface.
func onLoopback() []byte {
	return all(meta(5), compare(equal, binary.NativeEndian.AppendUint32(nil, 1)...))
}
func byProtocol(protocol byte) []byte { return all(meta(16), compare(equal, protocol)) }
func toPort(port uint16) []byte       { return all(payload(2, 2, 2), compare(equal, bigEndian(port)...)) }

func toRange(prefix netip.Prefix) []byte {
	family, offset, address := byte(onlyIPv6), uint32(24), prefix.Masked().Addr().AsSlice()
	if prefix.Addr().Is4() {
		family, offset = onlyIPv4, 16
	}
	mask := net.CIDRMask(prefix.Bits(), 8*len(address))
	return all(meta(15), compare(equal, family), payload(1, offset, uint32(len(address))), masked(mask...), compare(equal, address...))
}

// IPv6 finds its router and its neighbours with these.
func isDiscovery() []byte {
	return all(byProtocol(syscall.IPPROTO_ICMPV6), payload(2, 0, 1), compare(atLeast, 130), compare(atMost, 143))
}

const syn, ack = 0x02, 0x10

func opensNoConnection() []byte {
	return all(byProtocol(syscall.IPPROTO_TCP), payload(2, 13, 1), masked(syn|ack), compare(notEqual, syn))
}

func verdict(code int32, more ...[]byte) []byte {
	return expression("immediate", number(1, 0), nested(2, nested(2, number(1, uint32(code)), bytes.Join(more, nil))))
}

func accept() []byte           { return verdict(1) }
func goTo(chain string) []byte { return verdict(-4, text(2, chain)) }
func reset() []byte            { return expression("reject", number(1, 1)) }
func prohibit() []byte         { return expression("reject", number(1, 2), attribute(2, []byte{3})) }
func logTo(group uint16) []byte {
	return expression("log", attribute(1, bigEndian(group)))
}

func redirectTo(port uint16) []byte {
	return all(expression("immediate", number(1, register), value(2, bigEndian(port))), expression("redir", number(1, register)))
}
