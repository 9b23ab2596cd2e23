package e2e

import (
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestMain(m *testing.M) {
	suite.Parallel(8)
	m.Run()
}
