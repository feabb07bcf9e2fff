package serve

func resumeAhead(c *conn, s *servedStore, args runArgs) (any, error) {
	return s.restore(c, args, s.ResumeAhead)
}

func abortStore(c *conn, s *servedStore, _ none) (any, error) {
	defer c.handles.classes.Prune()
	return nil, s.Abort()
}

func keep(_ *conn, s *servedStore, _ none) (any, error) { return s.Keep(), nil }
