EXTRA_DIST += rpm/nettraced.spec
