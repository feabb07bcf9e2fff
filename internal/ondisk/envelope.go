package ondisk

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/errs"
)

// Kind says what an envelope holds.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	KindSequences Kind = 1 // a dataset's records
	KindIndex     Kind = 2 // a page of a dataset's or a loader's indexes
	KindArray     Kind = 3 // a page of an integer array
	KindReservoir Kind = 4 // a reservoir's records, or the slots that they fill
	KindBlob      Kind = 5 // a piece of a checkpoint's blob
	KindManifest  Kind = 6 // metadata that lists other blocks
	KindRoot      Kind = 7 // the pointer to a store's root manifest
	KindFormat    Kind = 8 // a store's format version
	KindStream    Kind = 9 // a frame of an exported reservoir
)

// HeaderSize is the size of an envelope's header, which its payload follows.
const HeaderSize = 24

const envelopeVersion = 1

var le = binary.LittleEndian

// Hash is the 128-bit content hash of an envelope. It is also its checksum.
type Hash [16]byte

// String gives the hash in hexadecimal.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Header describes an envelope.
type Header struct {
	Hash Hash
	Kind Kind
	Size int // of the header and the payload together
}

// Seal fills in the first HeaderSize bytes of envelope, whose remainder is the payload.
func Seal(kind Kind, envelope []byte) {
	envelope[16], envelope[17] = byte(kind), envelopeVersion
	envelope[18], envelope[19] = 0, 0 // compression, reserved
	le.PutUint32(envelope[20:], uint32(len(envelope)))
	*(*Hash)(envelope) = xxh3.Hash128(envelope[16:]).Bytes()
}

// Wrap returns a new sealed envelope around a copy of payload.
func Wrap(kind Kind, payload []byte) []byte {
	envelope := append(make([]byte, HeaderSize, HeaderSize+len(payload)), payload...)
	Seal(kind, envelope)
	return envelope
}

// Peek reads the header at the start of b without checking it. b has at least HeaderSize bytes.
func Peek(b []byte) Header {
	return Header{Hash: Hash(b), Kind: Kind(b[16]), Size: int(le.Uint32(b[20:]))}
}

// Open checks a whole envelope and returns its payload, which aliases it.
func Open(kind Kind, envelope []byte) ([]byte, error) {
	if len(envelope) < HeaderSize {
		return nil, fmt.Errorf("%d bytes are too few for an envelope: %w", len(envelope), errs.ErrCorrupt)
	}
	switch h := Peek(envelope); {
	case h.Size != len(envelope):
		return nil, fmt.Errorf("envelope of %d bytes claims %d: %w", len(envelope), h.Size, errs.ErrCorrupt)
	case h.Hash != xxh3.Hash128(envelope[16:]).Bytes():
		return nil, fmt.Errorf("checksum mismatch: %w", errs.ErrCorrupt)
	case h.Kind != kind:
		return nil, fmt.Errorf("envelope of kind %d in place of kind %d: %w", h.Kind, kind, errs.ErrCorrupt)
	case envelope[17] != envelopeVersion || envelope[18] != 0 || envelope[19] != 0:
		return nil, fmt.Errorf("envelope version %d, compression %d: %w", envelope[17], envelope[18], errs.ErrVersion)
	}
	return envelope[HeaderSize:], nil
}
