package codec_test

import (
	"fmt"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
)

// roundTrip decodes over a used value, of which nothing may be left.
func roundTrip[T any](t *testing.T, c codec.Codec[T], name string, want, used T) {
	t.Helper()
	require.Equal(t, name, c.Name())
	data, err := c.Encode([]byte("x"), want)
	require.NoError(t, err)
	require.Equal(t, byte('x'), data[0])
	require.NoError(t, c.Decode(&used, data[1:]))
	clear(data)
	require.Equal(t, want, used)
}

func TestSampleCodecs(t *testing.T) {
	type step struct {
		State  []byte
		Counts map[string]int
	}
	roundTrip(t, codec.Bytes{}, "bytes", []byte("abc"), []byte("longer"))
	roundTrip(t, codec.Msgpack[step]{}, "msgpack",
		step{[]byte{1}, map[string]int{"a": 1}}, step{nil, map[string]int{"b": 2}})
	roundTrip(t, codec.Binary[netip.Addr, *netip.Addr]{}, "binary", netip.IPv6Loopback(), netip.IPv4Unspecified())
	roundTrip(t, codec.Numbers[float32]{}, "float32", []float32{1.5, -2}, []float32{9, 9, 9})
	require.Error(t, codec.Numbers[int32]{}.Decode(new([]int32), make([]byte, 6)))
}

func ExampleNumbers() {
	data, _ := codec.Numbers[int16]{}.Encode(nil, []int16{1, -2})
	fmt.Printf("% x\n", data)
	// Output: 01 00 fe ff
}

func TestMsgpackTakesMarshalersOnPointers(t *testing.T) {
	type reward struct{ Total big.Int }
	roundTrip(t, codec.Msgpack[reward]{}, "msgpack", reward{*big.NewInt(7)}, reward{})
	roundTrip(t, codec.Msgpack[*reward]{}, "msgpack", &reward{*big.NewInt(7)}, nil)
	roundTrip(t, codec.Msgpack[*reward]{}, "msgpack", nil, &reward{})
	roundTrip[any](t, codec.Msgpack[any]{}, "msgpack", "text", 1)
}

func TestMsgpackTakesAnAddedFieldButNoRenamedOne(t *testing.T) {
	type stored struct{ Reward int }
	type grown struct{ Reward, Action int }
	type renamed struct{ Return int }
	data, err := codec.Msgpack[stored]{}.Encode(nil, stored{7})
	require.NoError(t, err)
	var got grown
	require.NoError(t, codec.Msgpack[grown]{}.Decode(&got, data))
	require.Equal(t, grown{Reward: 7}, got)
	require.ErrorContains(t, codec.Msgpack[renamed]{}.Decode(new(renamed), data), `"Reward"`)
}

func TestMsgpackRefusesToLoseAField(t *testing.T) {
	type private struct {
		Action int
		reward float32
	}
	type node struct {
		Next  *node
		Extra map[string][]private
	}
	type embedding struct{ private }
	lossy := private{1, 2}
	for _, sample := range []any{lossy, &lossy, [1]any{lossy}, embedding{lossy}, node{Next: &node{Extra: map[string][]private{"a": {{}, lossy}}}}} {
		_, err := codec.Msgpack[any]{}.Encode(nil, sample)
		require.ErrorContains(t, err, "unexported field reward")
	}
	roundTrip(t, codec.Msgpack[embedding]{}, "msgpack", embedding{private{Action: 1}}, embedding{})

	type cached struct {
		When  time.Time
		cache int `msgpack:"-"`
	}
	_, err := codec.Msgpack[cached]{}.Encode(nil, cached{time.Now(), 1})
	require.NoError(t, err)

	type sparse struct {
		Reward float32 `msgpack:",omitempty"`
	}
	roundTrip(t, codec.Msgpack[sparse]{}, "msgpack", sparse{}, sparse{1})
	roundTrip(t, codec.Msgpack[map[string]int]{}, "msgpack", map[string]int{}, nil)
}
