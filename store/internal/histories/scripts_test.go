package histories

import (
	"slices"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store/remote"
)

// evaluate is a script that pulls some checkpoint, reads with its model, stores the results and pushes.
func (m *machine) evaluate() {
	choice, named := m.chooseCheckpoint()
	m.pullWith(remote.PullOptions{Checkpoint: choice}, named)
	if !m.exists {
		return
	}
	m.openWith(0)
	pick(m.world, m.restart, m.restart, m.fill, m.consume)()
	if !m.oneIn(4) {
		m.resume()
	}
	m.consume()
	m.addDataset()
	m.close()
	m.push()
}

// collect is a script that fills a reservoir from a loader of its own, and never resumes.
func (m *machine) collect() {
	if !slices.Contains(m.saved.datasets, trainingSet) {
		return
	}
	m.openWith(0)
	m.note("take prompt %d", m.live.prompts)
	spec := sampler.Spec{Order: sampler.Shuffle{}, Batch: 1}
	m.takeBatch(must(m.st.Loader(promptsName, must(m.st.Dataset(trainingSet))(m), spec, nil))(m))
	m.live.prompts++
	if !m.oneIn(3) {
		m.fill()
	}
	m.close()
}

// setKeep changes the retention and nothing else, as the command does.
func (m *machine) setKeep() {
	m.openWith(pick(m.world, 1, 2, defaultKeep, -1))
	m.close()
}
