package dev.corten.internal.bridge;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.ref.WeakReference;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * Objects of the JDK's classes alone, which the JVM may keep without keeping Corten's class loader.
 * The thread that makes them must have no context class loader.
 */
final class Proxies {

    /** These live as long as the loader. */
    private static final List<InvocationHandler> HANDLERS = new CopyOnWriteArrayList<>();

    private Proxies() {}

    /** Passes the calls of one of the JDK's interfaces on, for as long as the loader lives. */
    static <T> T weak(Class<T> type, T target) throws ReflectiveOperationException {
        InvocationHandler handler =
                (proxy, method, arguments) -> {
                    try {
                        return method.invoke(target, arguments);
                    } catch (InvocationTargetException e) {
                        throw e.getCause();
                    }
                };
        HANDLERS.add(handler);
        MethodHandle found =
                method(WeakReference.class, "get", Object.class)
                        .bindTo(new WeakReference<>(handler))
                        .asType(MethodType.methodType(InvocationHandler.class));
        MethodHandle invoke =
                method(
                        InvocationHandler.class,
                        "invoke",
                        Object.class,
                        Object.class,
                        Method.class,
                        Object[].class);
        InvocationHandler relay =
                MethodHandleProxies.asInterfaceInstance(
                        InvocationHandler.class, MethodHandles.collectArguments(invoke, 0, found));
        return type.cast(Proxy.newProxyInstance(null, new Class<?>[] {type}, relay));
    }

    /** A call of a method that takes one argument and returns nothing. */
    static <T> Runnable call(Class<T> type, T receiver, String name, Object argument)
            throws ReflectiveOperationException {
        MethodHandle method = method(type, name, void.class, argument.getClass());
        return MethodHandleProxies.asInterfaceInstance(
                Runnable.class, MethodHandles.insertArguments(method, 0, receiver, argument));
    }

    private static MethodHandle method(
            Class<?> type, String name, Class<?> result, Class<?>... arguments)
            throws ReflectiveOperationException {
        return MethodHandles.publicLookup()
                .findVirtual(type, name, MethodType.methodType(result, arguments));
    }
}
