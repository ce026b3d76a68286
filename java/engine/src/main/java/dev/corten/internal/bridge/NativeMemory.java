package dev.corten.internal.bridge;

import org.slf4j.LoggerFactory;

import java.lang.management.ManagementFactory;

import javax.management.DynamicMBean;
import javax.management.InstanceAlreadyExistsException;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import javax.management.StandardMBean;

/** Shows the CPU's memory through JMX. */
final class NativeMemory implements NativeMemoryMXBean {

    /** Starting the platform's server takes longer than the rest of start-up, so nobody waits. */
    static void publishInBackground() {
        Thread thread = new Thread(new NativeMemory()::publish, "Corten JMX registration");
        thread.setContextClassLoader(null);
        thread.setDaemon(true);
        thread.start();
    }

    private void publish() {
        try {
            DynamicMBean bean =
                    Proxies.weak(
                            DynamicMBean.class,
                            new StandardMBean(this, NativeMemoryMXBean.class, true));
            int copy = 1;
            while (!publishAs(
                    bean,
                    "dev.corten:type=Memory,device=cpu" + (copy == 1 ? "" : ",copy=" + copy))) {
                copy++;
            }
        } catch (JMException | ReflectiveOperationException | SecurityException e) {
            LoggerFactory.getLogger(NativeMemory.class)
                    .warn("Corten's memory is not shown in JMX", e);
        }
    }

    /** Returns false if another class loader's engine has the name. */
    private static boolean publishAs(DynamicMBean bean, String name)
            throws JMException, ReflectiveOperationException {
        MBeanServer server = ManagementFactory.getPlatformMBeanServer();
        try {
            server.registerMBean(bean, new ObjectName(name));
            Native.atUnload(
                    Proxies.call(
                            MBeanServer.class, server, "unregisterMBean", new ObjectName(name)));
            return true;
        } catch (InstanceAlreadyExistsException taken) {
            return false;
        }
    }

    @Override
    public long getLiveArrays() {
        return Native.liveArrays();
    }

    @Override
    public long getLiveBytes() {
        return Native.liveBytes(Codes.CPU);
    }

    @Override
    public long getCachedBytes() {
        return Native.cachedBytes(Codes.CPU);
    }

    @Override
    public long getPeakBytes() {
        return Native.peakBytes(Codes.CPU);
    }

    @Override
    public long getLimitBytes() {
        return Native.memoryLimit(Codes.CPU);
    }

    @Override
    public void setLimitBytes(long bytes) {
        Native.setMemoryLimit(Codes.CPU, bytes);
    }

    @Override
    public void releaseCache() {
        Native.releaseCache();
    }

    @Override
    public void resetPeak() {
        Native.resetPeak();
    }

    @Override
    public String report() {
        return MemoryReport.write();
    }
}
