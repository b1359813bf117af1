trainyard_module(terminal FOLDER . USES base PRECOMPILED core)
