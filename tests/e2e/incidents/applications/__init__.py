"""Each module here is an application: it has CASES, a list of incidents.scene.Case."""
