package dataset

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzLocator(f *testing.F) {
	var l locatorWriter
	whole, _ := l.next(0, nil, []byte("abc"), []Extent{{Offset: 5, At: 0, Size: 3}})
	f.Add(bytes.Clone(whole))
	pieced, _ := l.next(0, nil, []byte("abc"), []Extent{{Offset: 5, At: 1, Size: 1}})
	f.Add(pieced)
	f.Fuzz(func(t *testing.T, stored []byte) {
		var r sourceReader
		l := parseLocator(stored)
		if l.size > 1<<16 || r.plan(&sourceSet{sources: make([]openSource, 2)}, l, make([]byte, l.size), 0) != nil {
			return
		}
		planned := 0
		for _, read := range r.reads {
			require.GreaterOrEqual(t, read.offset, int64(0))
			planned += len(read.dst)
		}
		require.LessOrEqual(t, planned, l.size)
	})
}
