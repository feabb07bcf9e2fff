package blocks

import (
	"bytes"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/samplestore/samplestore/internal/ondisk"
)

// A manifest's payload is
//
//	count u32 | count refs | features, if it needs any | msgpack body
//
// Every Ref and Refs in the body goes to the list and leaves only its place behind, so the
// list is complete, and blocks can be collected, copied and checked without knowing the body.

// Refs is a list of blocks in a manifest's body.
type Refs []Ref

// A ManifestReader decodes manifests. The zero Ref leaves body as it is.
type ManifestReader interface {
	Manifest(ref Ref, body any) error
}

// A ManifestWriter keeps manifests.
type ManifestWriter interface {
	PutManifest(body any) (Ref, error)
}

type bodyWriter struct {
	bytes.Buffer
	list Refs
}

type bodyReader struct {
	bytes.Reader
	list Refs
}

// EncodeMsgpack implements msgpack.CustomEncoder, inside a manifest.
func (refs Refs) EncodeMsgpack(enc *msgpack.Encoder) error {
	w, ok := enc.Writer().(*bodyWriter)
	if !ok {
		return fmt.Errorf("a block reference outside a manifest")
	}
	span := [2]int{len(w.list), len(refs)}
	w.list = append(w.list, refs...)
	return enc.Encode(span)
}

// DecodeMsgpack implements msgpack.CustomDecoder, inside a manifest.
func (refs *Refs) DecodeMsgpack(dec *msgpack.Decoder) error {
	var span [2]uint32
	if err := dec.Decode(&span); err != nil {
		return err
	}
	r, ok := dec.Buffered().(*bodyReader)
	from, to := int(span[0]), int(span[0])+int(span[1])
	if !ok || to > len(r.list) {
		return fmt.Errorf("references %d to %d are not listed", from, to)
	}
	*refs = r.list[from:to:to]
	return nil
}

// EncodeMsgpack implements msgpack.CustomEncoder, inside a manifest.
func (r Ref) EncodeMsgpack(enc *msgpack.Encoder) error {
	if r.IsZero() {
		return enc.EncodeNil()
	}
	return Refs{r}.EncodeMsgpack(enc)
}

// DecodeMsgpack implements msgpack.CustomDecoder, inside a manifest.
func (r *Ref) DecodeMsgpack(dec *msgpack.Decoder) error {
	var refs Refs
	if err := refs.DecodeMsgpack(dec); err != nil {
		return err
	}
	if len(refs) != 1 {
		return fmt.Errorf("%d references in place of one", len(refs))
	}
	*r = refs[0]
	return nil
}

// EncodeManifest returns the sealed manifest of body. Equal bodies give equal
// bytes, as long as their only maps are from string to string.
func EncodeManifest(body any) ([]byte, error) {
	var w bodyWriter
	enc := msgpack.NewEncoder(&w)
	enc.SetSortMapKeys(true)
	enc.UseCompactInts(true)
	if err := enc.Encode(body); err != nil {
		return nil, err
	}
	return manifestParts{w.list, neededBy(body), w.Bytes()}.seal(), nil
}

// DecodeManifest returns the blocks that a checked manifest payload lists, and fills body unless it is nil.
// If the manifest needs a feature that body does not know, that is ErrVersion.
func DecodeManifest(payload []byte, body any) (Refs, error) {
	parts, err := splitManifest(payload)
	if err != nil || body == nil {
		return parts.list, err
	}
	if err := checkKnown(parts.features, body); err != nil {
		return nil, err
	}
	r := bodyReader{list: parts.list}
	r.Reset(parts.body)
	if err := msgpack.NewDecoder(&r).Decode(body); err != nil {
		return nil, corrupt("manifest: %v", err)
	}
	return parts.list, nil
}

type manifestParts struct {
	list     Refs
	features []string
	body     []byte
}

func (m manifestParts) seal() []byte {
	block := make([]byte, ondisk.HeaderSize, ondisk.HeaderSize+4+len(m.list)*refSize+len(m.body))
	block = le.AppendUint32(block, uint32(len(m.list)))
	for _, ref := range m.list {
		block = appendRef(block, ref)
	}
	block = appendFeatures(block, m.features)
	block = append(block, m.body...)
	ondisk.Seal(ondisk.KindManifest, block)
	return block
}

func splitManifest(payload []byte) (m manifestParts, err error) {
	rest, ok := afterList(payload)
	if !ok {
		return m, corrupt("manifest of %d bytes is shorter than its list", len(payload))
	}
	if m.features, m.body, err = cutFeatures(rest); err != nil {
		return m, err
	}
	m.list = make(Refs, le.Uint32(payload))
	for i := range m.list {
		m.list[i] = parseRef(payload[4+i*refSize:])
	}
	return m, nil
}

// afterList returns what follows the list of blocks in a manifest's payload.
func afterList(payload []byte) (rest []byte, ok bool) {
	if len(payload) < 4 || int(le.Uint32(payload)) > (len(payload)-4)/refSize {
		return nil, false
	}
	return payload[4+int(le.Uint32(payload))*refSize:], true
}
