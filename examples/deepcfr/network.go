package main

import (
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	inputs = len(cards) + 4 // one for each card, and one for each turn
	hidden = 24
)

// A network maps a view to a number for each action, through one hidden layer.
type network struct {
	In  [inputs][hidden]float64
	Out [2][hidden]float64
}

func (n *network) randomize(random *rand.Rand) {
	for j := range hidden {
		for i := range inputs {
			n.In[i][j] = 2*random.Float64() - 1
		}
	}
}

// features returns the two inputs that a view switches on.
func features(view string) (card, turn int) {
	return strings.IndexByte(cards, view[0]), len(cards) + slices.Index(turns, view[1:])
}

func (n *network) predict(view string) (out [2]float64, activations [hidden]float64) {
	card, turn := features(view)
	for j := range hidden {
		activations[j] = max(0, n.In[card][j]+n.In[turn][j])
		out[0] += activations[j] * n.Out[0][j]
		out[1] += activations[j] * n.Out[1][j]
	}
	return out, activations
}

// learn takes a step of gradient descent on the squared error of one sample.
func (n *network) learn(s sample, rate float64) {
	card, turn := features(s.View)
	out, activations := n.predict(s.View)
	for action := range out {
		step := rate * (s.Target[action] - out[action])
		for j, activation := range activations {
			if activation > 0 {
				n.In[card][j] += step * n.Out[action][j]
				n.In[turn][j] += step * n.Out[action][j]
				n.Out[action][j] += step * activation
			}
		}
	}
}

// play is regret matching: it takes each action in proportion to its positive output, or else the best.
func (n *network) play(view string) [2]float64 {
	out, _ := n.predict(view)
	pass, bet := max(out[0], 0), max(out[1], 0)
	switch {
	case pass+bet > 0:
		return [2]float64{pass / (pass + bet), bet / (pass + bet)}
	case out[0] > out[1]:
		return [2]float64{1, 0}
	}
	return [2]float64{0, 1}
}

func (n *network) strategy() strategy {
	s := strategy{}
	for player := range 2 {
		for view := range views(player) {
			s[view] = n.play(view)
		}
	}
	return s
}
