"""Pictures of networks: laid out and rendered by Graphviz, and made interactive by a script."""
