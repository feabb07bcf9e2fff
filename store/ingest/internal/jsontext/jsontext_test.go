package jsontext

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestSkipPlainStopsAtEachSpecialByte(t *testing.T) {
	for c := range 256 {
		for at := range 20 {
			s := bytes.Repeat([]byte{'x'}, 20)
			s[at] = byte(c)
			require.Equal(t, c < ' ' || c == '"' || c == '\\', skipPlain(s, 0) == at, "byte %d at %d", c, at)
		}
	}
}

func TestNestingIsLimited(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	require.NoError(t, Scan(nested(MaxNesting), nil))
	require.Error(t, Scan(nested(MaxNesting+1), nil))
}

// FuzzScan compares the scanner and the string codec with encoding/json.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{`{"a": [1, -0.5e+3, true, null], "b": {}}`, `"\u00e9\ud83d\ude00\ud83d\n\\"`, `[01]`, `1.`, `[NaN]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, s []byte) {
		err := Scan(s, nil)
		if len(s) < MaxNesting && !bytes.Contains(s, []byte("NaN")) && !bytes.Contains(s, []byte("Infinity")) {
			require.Equal(t, json.Valid(s), err == nil, err)
		}
		require.True(t, !IsStrictLine(s) || json.Valid(s))
		if !utf8.Valid(s) {
			return
		}
		var want string
		if quoted := bytes.TrimSpace(s); err == nil && quoted[0] == '"' {
			require.NoError(t, json.Unmarshal(s, &want))
			require.Equal(t, want, string(AppendUnquoted(nil, quoted)))
		}
		require.NoError(t, json.Unmarshal(AppendQuoted(nil, s), &want))
		require.Equal(t, string(s), want)
	})
}
