# Without LibTorch: the window and the command line link these.
add_subdirectory(base)
add_subdirectory(recipe)
add_subdirectory(hub)
add_subdirectory(text)
add_subdirectory(data)
add_subdirectory(plan)
add_subdirectory(gguf)
add_subdirectory(run)

# With LibTorch: only the engine links these.
add_subdirectory(device)
add_subdirectory(ops)
add_subdirectory(models)
add_subdirectory(parallel)
add_subdirectory(optim)
add_subdirectory(checkpoint)
add_subdirectory(infer)
add_subdirectory(train)
