package walls

import (
	"bytes"
	"encoding/binary"
	"syscall"
)

// From linux/netfilter/nfnetlink.h.
const (
	logSubsystem    = 4 << 8
	tablesSubsystem = 10 << 8
	batchBegin      = 16
	batchEnd        = 17
	// After netlink's header comes the family, a version and a resource's id.
	netfilterHeaderBytes = 4
)

func padded(length int) int { return (length + 3) &^ 3 }

func attribute(kind uint16, parts ...[]byte) []byte {
	value := bytes.Join(parts, nil)
	encoded := binary.NativeEndian.AppendUint16(nil, uint16(4+len(value)))
	encoded = append(binary.NativeEndian.AppendUint16(encoded, kind), value...)
	return append(encoded, make([]byte, padded(len(value))-len(value))...)
}

func nested(kind uint16, parts ...[]byte) []byte {
	return attribute(kind|syscall.NLA_F_NESTED, parts...)
}
func text(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")) }
func number(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

// attributeIn gives nil if there is none of that kind.
func attributeIn(encoded []byte, kind uint16) []byte {
	for len(encoded) >= 4 {
		length := int(binary.NativeEndian.Uint16(encoded))
		if length < 4 || length > len(encoded) {
			break
		}
		if binary.NativeEndian.Uint16(encoded[2:]) == kind {
			return encoded[4:length]
		}
		encoded = encoded[min(padded(length), len(encoded)):]
	}
	return nil
}

func message(kind, flags uint16, family byte, resource uint16, attributes ...[]byte) []byte {
	body := bytes.Join(attributes, nil)
	encoded := binary.NativeEndian.AppendUint32(nil, uint32(syscall.NLMSG_HDRLEN+netfilterHeaderBytes+len(body)))
	encoded = binary.NativeEndian.AppendUint16(encoded, kind)
	encoded = binary.NativeEndian.AppendUint16(encoded, flags|syscall.NLM_F_REQUEST)
	encoded = append(append(encoded, make([]byte, 8)...), family, 0)
	return append(binary.BigEndian.AppendUint16(encoded, resource), body...)
}

func openNetfilter() (int, error) {
	return syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, syscall.NETLINK_NETFILTER)
}

// ask gives the first refusal. The kernel has done the work by the time that it takes the request, and says nothing of success.
func ask(socket int, request []byte) error {
	_ = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_SNDBUF, 2*len(request)+4096)
	if err := syscall.Sendto(socket, request, 0, &syscall.SockaddrNetlink{Family: syscall.AF_NETLINK}); err != nil {
		return err
	}
	reply := make([]byte, syscall.NLMSG_HDRLEN+4)
	_, err := syscall.Read(socket, reply)
	if err == syscall.ENOBUFS {
		// There were more refusals than fit.
		_, err = syscall.Read(socket, reply)
	}
	if err == syscall.EAGAIN {
		return nil
	} else if err != nil {
		return err
	}
	return syscall.Errno(-int32(binary.NativeEndian.Uint32(reply[syscall.NLMSG_HDRLEN:])))
}

// commit makes all of these changes to the tables, or none.
func commit(changes ...[]byte) error {
	socket, err := openNetfilter()
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	const tables = tablesSubsystem >> 8
	return ask(socket, bytes.Join([][]byte{message(batchBegin, 0, 0, tables), bytes.Join(changes, nil), message(batchEnd, 0, 0, tables)}, nil))
}
