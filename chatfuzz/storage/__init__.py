"""What a project keeps on disk: findings, regressions, locks and snapshots."""
