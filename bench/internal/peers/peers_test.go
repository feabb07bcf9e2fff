package peers

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEnginesReturnWhatWasStored(t *testing.T) {
	for _, shape := range []Shape{
		{Records: 5001, MinSize: 128, MaxSize: 128},
		{Records: 1001, MinSize: 16, MaxSize: 5000, StringKeys: true},
	} {
		c, err := NewCorpus(shape)
		require.NoError(t, err)
		for _, engine := range []Engine{Flat, LMDB, Pebble, Badger, Bolt} {
			t.Run(fmt.Sprint(engine.Name, shape), func(t *testing.T) {
				dir := t.TempDir()
				require.NoError(t, engine.Load(dir, c))
				if engine.Settle != nil {
					require.NoError(t, engine.Settle(dir, c))
				}
				db, err := engine.Open(dir, c)
				require.NoError(t, err)
				require.NoError(t, db.Warm())

				all, out := c.Shuffled(0, c.Len()), make([]byte, c.Bytes)
				n, err := db.Read(all, out)
				require.NoError(t, err)
				require.NoError(t, c.Check(all, out[:n]))
				out[n/2]++
				require.Error(t, c.Check(all, out[:n]))
				require.NoError(t, db.Close())
			})
		}
		require.NoError(t, c.Close())
	}
}
