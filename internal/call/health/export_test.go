package health

// GetsReportedCalls reports whether m would be in Lists.WithTrials, leaving tryouts out of account.
func GetsReportedCalls(m *Member) bool { return m.getsReportedCalls(m.Reason().Aside(), false) }
