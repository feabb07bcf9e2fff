package ingest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/store"
)

// A tarComment, on a sample's first file, holds what its files do not say.
// Programs that unpack archives ignore it.
type tarComment struct {
	Label   string `json:"label,omitempty"`
	Samples int    `json:"samples"`
}

// dataMember returns the extension of the file that holds a record in an exported archive.
func dataMember(schema store.Schema) string {
	extensions := map[string]string{
		layoutLines: "txt", layoutText: "txt", layoutJSON: "json", layoutCSV: "csv", layoutCTF: "ctf", layoutTensor: "npy",
	}
	return cmp.Or(extensions[schema.Format], "bin")
}

func (e *exporter) writeTar() error {
	archive := tar.NewWriter(e.out)
	if err := e.writeMark(archive); err != nil {
		return err
	}
	ext := dataMember(e.schema)
	err := e.each(func(seq store.Sequence) error {
		members, err := e.members(seq, ext)
		if err != nil {
			return fmt.Errorf("key %s: %w", quote(seq.Key), err)
		}
		return writeSample(archive, seq, members)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// writeMark writes the schema as the archive's comment. A PAX header holds 1 MiB, so with many classes the comment
// is cut into several, after one without the classes for readers that do not join them.
func (e *exporter) writeMark(archive *tar.Writer) error {
	const pieceSize = 512 << 10
	markOf := func(schema store.Schema) []byte { return append(appendExportMark([]byte("{"), schema), '}') }
	comments := slices.Collect(slices.Chunk(markOf(e.dataset.SchemaWithClasses()), pieceSize))
	if len(comments) > 1 {
		comments = slices.Insert(comments, 0, markOf(e.schema))
	}
	for _, comment := range comments {
		header := &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": string(comment)}}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
	}
	return nil
}

// readMark takes the comment of a global header, which may be an export's mark or a piece of it.
func (t *tarReader) readMark(comment string) {
	if t.opts.namesFields() || t.begun {
		return
	}
	if strings.HasPrefix(comment, `{"`+exportMark+`":`) || len(t.mark) > maxTextRecordSize {
		t.mark = nil
	}
	t.mark = append(t.mark, comment...)
	for _, text := range [][]byte{t.mark, []byte(comment)} {
		if schema, ok := exportedSchema(text); ok {
			t.exported, t.mark = &schema, nil
			return
		}
	}
}

// members returns the files that stand for a sequence.
func (e *exporter) members(seq store.Sequence, ext string) ([]Member, error) {
	members := []Member{{ext, seq.Data}}
	switch e.schema.Format {
	case layoutWebDataset:
		members, err := Members(nil, seq.Data)
		if len(members) == 0 || slices.ContainsFunc(members, func(m Member) bool { return strings.ContainsAny(m.Ext, "/\\\x00") }) {
			return nil, errNotOf(e.schema)
		}
		return members, err
	case layoutTensor:
		t, shape, ok := shapeOf(e.schema, seq.Data)
		if !ok {
			return nil, errNotOf(e.schema)
		}
		members[0].Data = append(appendNPYHeader(nil, t, shape), seq.Data...)
	}
	if seq.Label != "" {
		members = append(members, Member{classMember, []byte(seq.Label)})
	}
	return members, nil
}

func writeSample(archive *tar.Writer, seq store.Sequence, members []Member) error {
	implied := tarComment{Samples: 1}
	for _, member := range members {
		if strings.EqualFold(member.Ext, classMember) {
			implied.Label = string(bytes.TrimSpace(member.Data))
		}
	}
	var records map[string]string
	if actual := (tarComment{seq.Label, seq.Samples}); actual != implied {
		comment, err := json.Marshal(actual)
		if err != nil {
			return err
		}
		records = map[string]string{"comment": string(comment)}
	}
	stem := escapeStem(seq.Key)
	for _, member := range members {
		header := &tar.Header{Name: stem + "." + member.Ext, Size: int64(len(member.Data)), Mode: 0o644, PAXRecords: records}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(member.Data); err != nil {
			return err
		}
		records = nil
	}
	return nil
}

// escapeStem makes a key into a file name with no extension, which stays inside
// the folder that it is unpacked in. Percent signs escape what would not.
func escapeStem(key string) string {
	var out []byte
	base := strings.LastIndexByte(key, '/')
	for i := range len(key) {
		c, startsPart := key[i], i == 0 || key[i-1] == '/'
		if c < ' ' || c == 0x7f || strings.IndexByte(`%\:`, c) >= 0 || i == 0 && c == '_' ||
			c == '.' && (startsPart || i > base) || c == '/' && (startsPart || i == len(key)-1) ||
			c == '.' && (base == len(key)-1 || base > 0 && key[base-1] == '/') {
			out = fmt.Appendf(out, "%%%02X", c)
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}
