package ingest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/store"
)

const (
	tarBlock   = 512
	maxMembers = 1 << 16 // of one sample
	// classMember holds a sample's label, by WebDataset's convention.
	classMember = "cls"
)

// A Member is one file of a WebDataset sample.
type Member struct {
	Ext  string // what follows the first dot of its name, such as "png" or "seg.png"
	Data []byte
}

// Members appends to dst the files of a record that came from a tar shard, in
// the order of their extensions. Their Data shares memory with data.
func Members(dst []Member, data []byte) ([]Member, error) {
	source := bytes.NewReader(data)
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(source)
	next := func() ([]byte, bool) {
		n, err := decoder.DecodeBytesLen()
		if err != nil || n < 0 || n > source.Len() {
			return nil, false
		}
		start := len(data) - source.Len()
		_, _ = source.Seek(int64(n), io.SeekCurrent)
		return data[start : start+n : start+n], true
	}
	n, err := decoder.DecodeMapLen()
	ok := err == nil && n >= 0
	for ; ok && n > 0; n-- {
		ext, hasExt := next()
		contents, hasContents := next()
		ok = hasExt && hasContents
		if ok {
			dst = append(dst, Member{string(ext), contents})
		}
	}
	if !ok || source.Len() > 0 {
		return dst, invalidf("the record is not a WebDataset sample")
	}
	return dst, nil
}

// appendMembers appends members as a record. placed, if not nil, is told where
// in the record each one's data starts.
func appendMembers(dst []byte, members []Member, placed func(i, at int)) []byte {
	out := bytes.NewBuffer(dst)
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(out)
	_ = encoder.EncodeMapLen(len(members)) // writes to a buffer cannot fail
	for i, member := range members {
		_ = encoder.EncodeString(member.Ext)
		_ = encoder.EncodeBytesLen(len(member.Data))
		if placed != nil {
			placed(i, out.Len()-len(dst))
		}
		out.Write(member.Data)
	}
	return out.Bytes()
}

// A tarReader gathers neighbouring files that have one name into a sample.
type tarReader struct {
	*reader
	source countingReader
	// exported is the schema that an export put in the archive, if it is to be restored.
	exported *store.Schema
	mark     []byte // the pieces of an export's mark so far
	begun    bool
	number   int // of the open sample
	skipped  int
	entryEnd int64 // in the file, of the latest entry

	stem    string
	comment string
	members []Member
	offsets map[string]int64 // of each member's data in the file
	arena   arena
	record  record
}

type countingReader struct {
	source io.Reader
	offset int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.offset += int64(n)
	return n, err
}

func (r *reader) readTar(in *input) error {
	t := &tarReader{reader: r, source: countingReader{source: in}, offsets: map[string]int64{}}
	// Archives that were joined with cat are read one after another.
	for {
		head, err := in.Peek(tarBlock)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(head) == 0 {
			break
		}
		if len(bytes.Trim(head, "\x00")) == 0 {
			n, _ := in.Discard(len(head))
			t.source.offset += int64(n)
		} else if err := t.readArchive(); err != nil {
			return err
		}
	}
	if t.skipped > 0 {
		r.notef("left out %s, hidden or with no extension", count(t.skipped, "file"))
	}
	return t.finishSample()
}

func (t *tarReader) readArchive() error {
	archive := tar.NewReader(&t.source)
	for {
		header, err := archive.Next()
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // names are only ever keys
			return t.ended(err)
		}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			t.readMark(header.PAXRecords["comment"])
		case tar.TypeDir:
		case tar.TypeReg, tar.TypeGNUSparse:
			if err := t.readMember(header, archive); err != nil {
				return err
			}
		default:
			return invalidf("%s is a link or a device; make the archive with tar --dereference --hard-dereference", quote(header.Name))
		}
		t.entryEnd = t.source.offset
	}
}

// ended returns nil if err marks the proper end of an archive, which is a block of zeros or two.
func (t *tarReader) ended(err error) error {
	if errors.Is(err, io.EOF) && t.source.offset-t.entryEnd >= tarBlock {
		return nil
	}
	return inRecord(damaged("tar archive", err), t.number)
}

func (t *tarReader) readMember(header *tar.Header, contents io.Reader) error {
	dir, base := path.Split(strings.TrimPrefix(header.Name, "./"))
	stem, ext, hasExt := strings.Cut(base, ".")
	if !hasExt || stem == "" || strings.HasPrefix(dir, "__MACOSX/") {
		t.skipped++
		_, err := io.Copy(io.Discard, contents)
		if err != nil {
			return damaged("tar archive", err)
		}
		return nil
	}
	stem = dir + stem
	if stem != t.stem {
		if err := t.finishSample(); err != nil {
			return err
		}
		t.number++
		t.stem, t.comment = stem, header.PAXRecords["comment"]
	}
	start := t.source.offset
	_, repeated := t.offsets[ext]
	switch {
	case repeated:
		return inRecord(invalidf("%s is in the archive twice", quote(header.Name)), t.number)
	case len(t.members) == maxMembers:
		return inRecord(invalidf("sample %s has more than the limit of %d files", quote(stem), maxMembers), t.number)
	case header.Size > int64(store.MaxDataSize-len(t.arena)):
		return inField(inRecord(tooLarge(store.MaxDataSize), t.number), ext)
	}
	grown, err := appendFull(t.arena, contents, int(header.Size))
	if err != nil {
		return inField(inRecord(damaged("tar archive", err), t.number), ext)
	}
	if t.opts.InPlace && t.source.offset-start != header.Size {
		return invalidf("%s is a sparse file, which cannot be read in place", quote(header.Name))
	}
	t.members, t.offsets[ext] = append(t.members, Member{ext, t.arena.keep(grown)}), start
	return nil
}

func (t *tarReader) finishSample() error {
	if len(t.members) == 0 {
		return nil
	}
	slices.SortFunc(t.members, func(a, b Member) int { return strings.Compare(a.Ext, b.Ext) })
	t.record = record{Sequence: store.Sequence{Key: t.stem}, at: t.number, extents: t.record.extents[:0]}
	schema, err := t.decode()
	if err != nil {
		return amend(err, func(e *InputError) { e.Record, e.Err = t.number, fmt.Errorf("sample %s: %w", quote(t.stem), e.Err) })
	}
	if !t.begun {
		if err := t.begin(schema); err != nil {
			return err
		}
	}
	err = t.add(&t.record)
	t.begun, t.members = true, t.members[:0]
	t.arena.reset()
	clear(t.offsets)
	return err
}

// decode fills t.record from the members, and returns the schema that it has.
func (t *tarReader) decode() (schema store.Schema, err error) {
	seq := &t.record.Sequence
	if class := t.member(classMember); class != nil && t.opts.Label == "" && len(t.opts.Labels) == 0 {
		seq.Label = view(bytes.TrimSpace(class.Data))
	}
	if t.exported != nil {
		return *t.exported, t.restore()
	}
	for i, name := range t.opts.fields() {
		if name == "" || i == dataField {
			continue
		}
		value, isJSON, err := t.field(name)
		switch {
		case err != nil:
		case isJSON:
			err = new(jsonDecoder).set(seq, i, value, &t.arena)
		default:
			err = setField(seq, i, bytes.TrimSpace(value))
		}
		if err != nil {
			return schema, inField(err, name)
		}
	}
	if t.opts.Data == "" {
		if t.opts.DType != "" {
			return schema, invalidf("--dtype needs --data, to name the file that holds the numbers")
		}
		t.packMembers()
		return store.Schema{Format: layoutWebDataset}, nil
	}
	schema, err = t.decodeData()
	return schema, inField(err, t.opts.Data)
}

func (t *tarReader) decodeData() (store.Schema, error) {
	seq := &t.record.Sequence
	value, isJSON, err := t.field(t.opts.Data)
	switch {
	case err != nil:
		return store.Schema{}, err
	case t.opts.DType != "":
		typ, samples := dtypeNamed(t.opts.DType), seq.Samples
		err := typ.decodeList(seq, value, &t.arena)
		seq.Samples = cmp.Or(samples, seq.Samples)
		return listSchema(typ), err
	case isJSON && t.opts.InPlace:
		return store.Schema{}, invalidf("--in-place keeps whole files of the archive, so --data must name one")
	case isJSON && value[0] == '"':
		seq.Data = unquote(value, &t.arena)
	case isJSON:
		seq.Data = value
	default:
		t.setData(t.member(t.opts.Data), 0)
	}
	return store.Schema{Format: layoutBytes}, nil
}

// setData makes a member, from the given byte on, the record's data.
func (t *tarReader) setData(member *Member, from int) {
	t.record.Data = member.Data[from:]
	t.record.extents = append(t.record.extents, dataset.Extent{Offset: t.offsets[member.Ext] + int64(from), Size: len(t.record.Data)})
}

func (t *tarReader) packMembers() {
	t.record.Data = t.arena.keep(appendMembers(t.arena, t.members, func(i, at int) {
		member := t.members[i]
		t.record.extents = append(t.record.extents, dataset.Extent{Offset: t.offsets[member.Ext], At: at, Size: len(member.Data)})
	}))
}

// member finds a member by its extension, in any case if none matches exactly.
func (t *tarReader) member(ext string) (found *Member) {
	for i := range t.members {
		if member := &t.members[i]; member.Ext == ext || found == nil && strings.EqualFold(member.Ext, ext) {
			found = member
		}
	}
	return found
}

// field returns a member's contents, or the value at a path such as "json.label" inside one.
func (t *tarReader) field(name string) (value []byte, isJSON bool, err error) {
	if member := t.member(name); member != nil {
		return member.Data, false, nil
	}
	var names []string
	for _, member := range t.members {
		names = append(names, member.Ext)
		if inner, ok := strings.CutPrefix(name, member.Ext+"."); ok && strings.HasSuffix(member.Ext, "json") {
			if err := scanJSON(member.Data, nil); err != nil {
				return nil, false, err
			}
			if value := lookup(member.Data, inner, &t.arena); value != nil {
				return value, true, nil
			}
			for _, path := range fieldNames(member.Data) {
				names = append(names, member.Ext+"."+path)
			}
		}
	}
	return nil, false, missingField(name, names)
}

// restore undoes what [Export] did to a sequence.
func (t *tarReader) restore() (err error) {
	seq := &t.record.Sequence
	if seq.Key, err = url.PathUnescape(t.stem); err != nil {
		return invalidf("the name was not written by an export: %w", err)
	}
	if t.comment != "" {
		var comment tarComment
		if err := json.Unmarshal([]byte(t.comment), &comment); err != nil {
			return invalidf("the comment was not written by an export: %w", err)
		}
		seq.Label, seq.Samples = comment.Label, comment.Samples
	}
	if t.exported.Format == layoutWebDataset {
		t.packMembers()
		return nil
	}
	ext, from := dataMember(*t.exported), 0
	member := t.member(ext)
	if member == nil {
		_, _, err := t.field(ext)
		return err
	}
	if t.exported.Format == layoutTensor {
		if _, from, err = readNPYHeader(bytes.NewReader(member.Data)); err != nil {
			return inField(err, ext)
		}
	}
	t.setData(member, from)
	return inField(checkLayout(*t.exported, seq.Data), ext)
}
