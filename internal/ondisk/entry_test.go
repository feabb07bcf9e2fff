package ondisk

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzEntry(f *testing.F) {
	f.Add("", uint32(0), uint32(1))
	f.Add("key", uint32(300), uint32(70000))
	f.Fuzz(func(t *testing.T, key string, class, samples uint32) {
		ParseEntry([]byte(key))
		e := ParseEntry(AppendEntry(nil, key, int(class)-1, int(samples)))
		require.Equal(t, e.Class, ClassOf(AppendEntry(nil, key, e.Class, e.Samples)))
		require.Equal(t, []any{key, int(class) - 1, int(samples)}, []any{string(e.Key), e.Class, e.Samples})
	})
}
