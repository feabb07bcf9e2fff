package blocks

import (
	"bytes"
	"cmp"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/migrations"
)

func versionOf(f *File) int {
	version, _ := f.Version()
	return version
}

// A trialBody is a manifest of a later release, whose Scale must not be ignored.
type trialBody struct {
	Rows  int `msgpack:"rows"`
	Scale int `msgpack:"scale,omitempty"`
}

func (b trialBody) Features() map[string]bool { return map[string]bool{"scale": b.Scale != 0} }

func TestOnlyAReaderThatKnowsAFeatureReadsItsManifest(t *testing.T) {
	payloadOf := func(body any) []byte { return must(EncodeManifest(body))(t)[ondisk.HeaderSize:] }
	var earlier struct {
		Rows int `msgpack:"rows"`
	}
	must(DecodeManifest(payloadOf(trialBody{Rows: 3}), &earlier))(t)
	require.Equal(t, payloadOf(earlier), payloadOf(trialBody{Rows: 3}), "a feature that is not used changes no byte")

	scaled := payloadOf(trialBody{3, 2})
	_, err := DecodeManifest(scaled, &earlier)
	require.ErrorIs(t, err, errs.ErrVersion)
	require.ErrorContains(t, err, `"scale"`)
	var later trialBody
	must(DecodeManifest(scaled, &later))(t)
	require.Equal(t, trialBody{3, 2}, later)
	must(DecodeManifest(scaled, nil))(t)
}

func TestTheVersionRisesWithTheFirstFeatureThatIsWritten(t *testing.T) {
	f, path := newWriter(t)
	put := func(body trialBody, commit bool) {
		stage := f.Stage()
		defer stage.Release()
		root := must(stage.PutManifest(body))(t)
		if commit {
			require.NoError(t, stage.Commit(root))
		}
	}
	put(trialBody{Rows: 1, Scale: 2}, false)
	put(trialBody{Rows: 1}, true)
	require.Equal(t, 1, versionOf(open(t, path, Options{ReadOnly: true, Live: true})))
	put(trialBody{Rows: 1, Scale: 2}, true)
	require.Equal(t, migrations.Featured, versionOf(open(t, path, Options{ReadOnly: true, Live: true})))
	require.NoError(t, f.Close())
	require.Equal(t, migrations.Featured, versionOf(open(t, path, readOnly)))
}

func TestAStepRewritesManifestsAllOrNothing(t *testing.T) {
	type node struct {
		Text  string
		Under Refs
	}
	f, path := newWriter(t)
	stage := f.Stage()
	leaf := must(stage.PutPayload(ondisk.KindBlob, []byte("old data")))(t)
	shared := must(stage.PutManifest(node{"old child", Refs{leaf}}))(t)
	require.NoError(t, stage.Commit(must(stage.PutManifest(node{"old root", Refs{shared, shared}}))(t)))
	stage.Release()
	require.NoError(t, f.Close())
	requireState := func(version int, age string) {
		f := open(t, path, readOnly)
		var root, child node
		require.NoError(t, f.Manifest(f.Root(), &root))
		require.NoError(t, f.Manifest(root.Under[1], &child))
		require.Equal(t, []any{version, age + " root", node{age + " child", Refs{leaf}}}, []any{versionOf(f), root.Text, child})
		require.NoError(t, f.Check(leaf))
		require.NoError(t, f.Close())
	}

	failure := errors.New("interrupted")
	set(t, &migrationSteps, append(migrations.Steps(), func(tx migrations.Tx) error {
		err := tx.EditManifests(func(body []byte) ([]byte, error) { return bytes.ReplaceAll(body, []byte("old"), []byte("new")), nil })
		return cmp.Or(err, failure)
	}))
	_, err := Open(path, Options{})
	require.ErrorIs(t, err, failure)
	requireState(1, "old")
	failure = nil
	require.NoError(t, open(t, path, Options{}).Close())
	requireState(2, "new")
}
