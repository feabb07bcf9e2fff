package blocks

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

type memoryFile struct {
	*bytes.Reader
	fs.FileInfo
}

func (m memoryFile) Stat() (fs.FileInfo, error) { return m, nil }
func (m memoryFile) Size() int64                { return m.Reader.Size() }

// FuzzWalker patches the tree of a file that has branch pages. Whatever
// the walker then accepts must have the same root, and blocks that do not overlap.
func FuzzWalker(f *testing.F) {
	file, path := newWriter(f)
	var texts []string
	for i := range 80 {
		texts = append(texts, fmt.Sprint(i, "."))
	}
	commit(f, file, 10, texts...)
	commit(f, file, 10, texts[5:]...)
	root := file.Root()
	require.NoError(f, file.Close())
	whole := must(os.ReadFile(path))(f)
	good := must(surveyFile(memoryFile{Reader: bytes.NewReader(whole)}, true))(f)
	var pages []int // that are no block's
	for page := range len(whole) / pageSize {
		if !slices.ContainsFunc(good.addresses, func(a address) bool { return a.page == uint64(page) }) {
			pages = append(pages, page)
			f.Add(uint8(len(pages)-1), uint16(10), []byte{0xff, 0xff})
			f.Add(uint8(len(pages)-1), uint16(24), []byte{byte(page)})
		}
	}
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, patch []byte) {
		patched := slices.Clone(whole)
		copy(patched[pages[int(page)%len(pages)]*pageSize+int(offset)%pageSize:], patch)
		source := memoryFile{Reader: bytes.NewReader(patched)}
		m, _ := readMeta(source)
		w := newWalker(source, m)
		w.lenient = true
		_ = new(survey).walk(w, false)

		s, err := surveyFile(source, true)
		if err != nil {
			require.ErrorIs(t, err, errs.ErrCorrupt)
			return
		}
		require.Equal(t, root, s.root)
		used := map[uint64]bool{}
		for _, a := range s.addresses {
			require.False(t, used[a.page])
			require.LessOrEqual(t, a.offset()+int(a.ref.Size), len(whole))
			used[a.page] = true
		}
	})
}

type testBody struct {
	Name string `msgpack:"name"`
	One  Ref    `msgpack:"one"`
	Many Refs   `msgpack:"many"`
}

func FuzzManifest(f *testing.F) {
	a, b := RefOf(ondisk.Wrap(ondisk.KindBlob, []byte("a"))), RefOf(ondisk.Wrap(ondisk.KindIndex, nil))
	for _, body := range []testBody{{}, {"name", a, Refs{b, a}}} {
		payload := must(EncodeManifest(body))(f)[ondisk.HeaderSize:]
		var got testBody
		must(DecodeManifest(payload, &got))(f)
		require.Equal(f, body, got)
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var body testBody
		listed, err := DecodeManifest(payload, &body)
		if err != nil {
			require.ErrorIs(t, err, errs.ErrCorrupt)
			return
		}
		require.Subset(t, listed, body.Many)
		require.True(t, body.One == Ref{} || slices.Contains(listed, body.One))
	})
}
